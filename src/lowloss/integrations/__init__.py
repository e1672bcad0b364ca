"""An agent inside other people's gateways. See docs/gateway.md and docs/proxies.md.

Each host has a module, which imports that host's libraries. They share `guard` and `trial`.
"""
