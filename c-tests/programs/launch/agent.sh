#!/bin/sh
# A launch agent for hosts that are this machine: agent.sh HOST WORDS...
shift
exec sh -c "$*"
