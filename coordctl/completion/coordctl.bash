# Completion of coordctl for bash. coordctl itself knows its commands and flags.
# shellcheck shell=bash
_coordctl() {
  local line=${COMP_LINE:0:COMP_POINT} word words=() answer
  # Undo bash's splitting at "=" and ":".
  for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ ${#words[@]} = 0 || $line = [[:space:]]* ]]; then words+=(""); fi
    words[${#words[@]} - 1]+=$word
    line=${line#*"$word"}
  done
  mapfile -t answer < <("${1/#\~/$HOME}" __complete "${words[@]:1}" 2>/dev/null)
  COMPREPLY=()
  case ${answer[0]-} in
    files) compopt -o default ;;
    directories) compopt -o dirnames ;;
    programs)
      compopt -o default
      mapfile -t COMPREPLY < <(compgen -c -- "$2")
      ;;
  esac
  for word in "${answer[@]:1}"; do COMPREPLY+=("${word%%$'\t'*}"); done
}
complete -F _coordctl coordctl
