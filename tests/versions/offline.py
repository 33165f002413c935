"""The `sitecustomize` of each environment. An old release may ignore a local address, or fetch data on import."""

import sys


def _stay_on_this_machine(event, args):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        raise OSError(f"this check uses no network, and so not {host}")


sys.addaudithook(_stay_on_this_machine)
