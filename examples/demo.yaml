# A worker that keeps crashing beside an app that stays up. With no rootfs, both
# run the host's own programs and see its files read-only.
exitPolicy: onAnyFailure
apps:
  - name: clock
    command: [sh, -c, 'trap "exit 0" TERM; while :; do date +%T; sleep 1 & wait; done']
  - name: worker
    command: [sh, -c, 'echo connecting; sleep 0.7; echo "cannot reach the database" >&2; exit 3']
    onFailure: restart
    maxRestarts: 2
    resources: {limits: {memory: 32Mi}}
