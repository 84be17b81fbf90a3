"""An interpreter of CSL, which runs emitted text and prices it. It shares no code with the product.

Its rules come from the documentation of SDK 2.10, and `make test-sdk` holds it to the vendor's own
programs. `syntax`, `values` and `language` are the language; `builtins` and `libraries` are what it
can call; `operations`, `pe` and `fabric` are the chip; `kernel` and `host` start a program.
"""
