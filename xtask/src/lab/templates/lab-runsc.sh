#!/bin/sh
# Debian's gVisor comes without its containerd shim, so runc's shim drives it.

# That shim waits for the output of `start` to close, and gVisor's file server would hold it open.
case " $* " in *" start "*) exec >/dev/null 2>&1 ;; esac
# The lab's pods share the node's network.
exec runsc --network=host "$@"
