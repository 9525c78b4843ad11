# bash completion for hybridtrace. The options and their choices come from --help.

_hybridtrace()
{
    local word=$2 previous=$3 help choices i
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return 0
        fi
    done

    case ${COMP_WORDS[1]} in
    convert | report | diff | open | doctor) help=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null) ;;
    *) help=$("$1" --help 2>/dev/null) ;;
    esac
    case $previous in
    -p | --pid | -pid) choices=$(cd /proc && echo [0-9]*) ;;
    --user) choices=$(compgen -u) ;;
    --events) choices="cache-misses branch-misses page-faults" ;;
    --timer-resolution) choices="low normal high" ;;
    --request) choices="sockets none usdt:" ;;
    --trigger) choices="stall: request: syscall: slow: addr: line: crash" ;;
    --?*) choices=$(grep -F -e " $previous " <<<"$help" | grep -oE '[a-z]+(\|[a-z]+)+' | tr '|' ' ') ;;
    esac
    if [[ -z $choices && $word == -* ]]; then
        choices=$(sed -nE 's/^ +(-., )?(--[a-z-]+) .*/\2/p' <<<"$help")
    elif [[ -z $choices && $COMP_CWORD == 1 ]]; then
        choices="convert report diff open doctor"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
    [[ ${COMPREPLY[0]-} != *: ]] || compopt -o nospace 2>/dev/null
    return 0
}

complete -o default -F _hybridtrace hybridtrace
