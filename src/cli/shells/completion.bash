# bash completion for stepwatch

_stepwatch() {
  local typed=$2 kind offset word
  COMPREPLY=()
  {
    read -r kind offset
    while IFS=$'\t' read -r word _; do COMPREPLY+=("$word"); done
  } < <("${1/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)

  case $kind in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    command)
      if declare -F _command_offset >/dev/null; then
        _command_offset "$offset"
      elif ((offset == COMP_CWORD)) && [[ $typed != */* ]]; then
        mapfile -t COMPREPLY < <(compgen -c -- "$typed")
      else
        compopt -o default
      fi
      ;;
  esac
}

complete -F _stepwatch stepwatch
