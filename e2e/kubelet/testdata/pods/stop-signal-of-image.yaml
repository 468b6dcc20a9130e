# The image chooses the stop signal.
apiVersion: v1
kind: Pod
metadata:
  name: stop-signal-of-image
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/configured:1
    command: [sh, -c, 'trap "echo TERM; exit 1" TERM; trap "echo USR1; exit 0" USR1; echo stop this pod; sleep 600 & wait']
