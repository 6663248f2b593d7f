# Completion of coordctl for fish. coordctl itself knows its commands and flags.
function __coordctl_complete
    set -l words (commandline --tokenize --cut-at-cursor --current-process)
    set -l current (commandline --cut-at-cursor --current-token)
    set -l answer ($words[1] __complete $words[2..] "$current" 2>/dev/null)
    set -l flag (string match --regex -- '^--[^=]*=' "$current")
    set -l value (string replace --regex -- '^--[^=]*=' '' "$current")
    set -l choices $answer[2..]
    switch "$answer[1]"
        case files
            set choices (__fish_complete_path "$value")
        case directories
            set choices (__fish_complete_directories "$value")
        case programs
            set choices (complete --do-complete "$value")
    end
    string join \n -- "$flag"$choices
end
complete --command coordctl --no-files --arguments '(__coordctl_complete)'
