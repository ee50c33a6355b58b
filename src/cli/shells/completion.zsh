#compdef stepwatch

_stepwatch() {
  local -a answer candidates
  answer=("${(@f)$(${~words[1]} --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)}")

  if [[ $answer[1] == command* ]]; then
    local offset=${answer[1]#command }
    shift offset words
    (( CURRENT -= offset ))
    _normal
    return
  fi
  compset -P '--*='
  case $answer[1] in
    files) _files ;;
    folders) _files -/ ;;
    *)
      candidates=("${(@)${(@)answer[2,-1]%$'\t'}/$'\t'/:}")
      _describe stepwatch candidates
      ;;
  esac
}

# This file is either found on fpath, or sourced.
if [[ $funcstack[1] == _stepwatch ]]; then
  _stepwatch "$@"
else
  compdef _stepwatch stepwatch
fi
