# docker build -t lowloss .
# docker run -p 8750:8750 -e LOWLOSS_TOKEN -v agents:/agents lowloss
FROM python:3.11-slim

COPY pyproject.toml hatch_build.py README.md LICENSE /source/
COPY src /source/src
# The code that `warm` compiles lands inside the package, so a container starts in seconds.
RUN pip install --no-cache-dir "/source[serve,postgres]" \
    && rm -r /source \
    && lowloss warm --all-cpus \
    && useradd --create-home --uid 10001 lowloss \
    && install -d -o lowloss /agents

USER 10001
VOLUME /agents
EXPOSE 8750
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8750); c.request('GET', '/livez'); assert c.getresponse().status == 200"]
ENTRYPOINT ["lowloss", "serve", "--host", "0.0.0.0"]
CMD ["/agents"]
