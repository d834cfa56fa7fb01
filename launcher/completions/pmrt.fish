function __pmrt_complete
    set -l word (commandline -ct)
    pmrt complete (commandline -opc) "$word" 2>/dev/null
end

complete --command pmrt --command pmrun --arguments '(__pmrt_complete)'
