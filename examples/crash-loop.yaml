# Three restarts in a minute are allowed. The fourth crash ends the pod, and the
# closing report quotes the app's own last words.
apps:
  - name: api
    command: [sh, -c, 'echo "FATAL: no database" >/dev/termination-log; exit 3']
    onFailure: restart
    maxRestarts: 3
    withinSeconds: 60
