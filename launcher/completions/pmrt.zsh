#compdef pmrt pmrun
local -a choices=(${(f)"$(pmrt complete "${(@)words[1,CURRENT]}" 2>/dev/null)"})
compadd -a choices || _files
