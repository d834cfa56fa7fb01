complete --command pmrt --command pmrun \
    --arguments '(pmrt complete (commandline -opc) (commandline -ct | string collect -a) 2>/dev/null)'
