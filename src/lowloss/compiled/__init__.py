"""The glue that lets one source run compiled by Numba, or as plain Python.

Writing compiled code:

- `@state(Interface)` on a `NamedTuple` compiles its methods and adds the interface's defaults.
  `@kernel` does the same for a function. Arguments are positional. States may hold states.
- Compiled code cannot allocate, return an array, assign one array to another or hold a closure.
  Keep scratch arrays in the state, and write loops.
- Whatever changes lives in writable arrays; a changing number is an array of one cell. Mark what
  never changes with `arrays.constant`. `memory.pack` then lays the state out in one block.
- Each new combination of argument types compiles once. `jit.bind` skips the check of types on hot
  paths, and `jit.bind_to` also converts one state only once.
- `@plain_state(Interface)` makes a state whose methods stay Python. The layers above it then run
  their source as Python, and all else stays compiled.
- The wait on first use goes with the lines of source, times the combinations of types that they
  are called on. A state is passed as one pointer, and an array as seven words. Each of NumPy's
  functions and methods, such as `sum` or `argmax`, is compiled too, and costs more than a loop.
- Two states may not share a class name, because Numba would confuse them. Only kernels can call
  kernels; a plain `numba.njit` function cannot.
- Build a constant table with `math`. NumPy's `exp` and `log` round differently from one CPU to the
  next, and the table's hash would differ with them.

`NUMBA_DISABLE_JIT=1` runs everything as Python, for a debugger. `NUMBA_OPT=0` compiles sooner, to
code that runs several times slower.

We override none of Numba's private methods, but these names are outside its documented interface.
They are why pyproject.toml admits a new release of Numba only after the tests have passed on it.

- calls.py: the typing templates.
- translator.py: `compile_extra`, three passes that it leaves out, the typing context's
  `resolve_function_type`, and the lowering of `getitem` and `setitem`.
- parts.py: `Flags`, `CodeLibrary` and its `_ensure_finalized`, function
  descriptors and `call_internal`.
- machine.py: `_dynfunc.make_function`, `Environment` and the CPU target's context.
- states.py: a subclass of `types.NamedTuple`, the layout of an array, the boxing context's `pyapi`,
  and `get_abi_sizeof`.
- cache.py: `global_compiler_lock`.
"""
