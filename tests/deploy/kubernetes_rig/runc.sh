#!/bin/sh
# The node's cgroups are read-only, so containers run without any of their own.
exec runc --rootless=true "$@"
