# FallbackToLogsOnError uses the output only after a failure that left no message.
apiVersion: v1
kind: Pod
metadata:
  name: message-from-logs
spec:
  restartPolicy: Never
  containers:
  - name: failure
    image: localhost/busybox:1
    terminationMessagePolicy: FallbackToLogsOnError
    command: [sh, -c, 'echo starting; sleep 0.5; echo cannot open the door >&2; exit 1']
  - name: success
    image: localhost/busybox:1
    terminationMessagePolicy: FallbackToLogsOnError
    command: [echo, fine]
  - name: has-message
    image: localhost/busybox:1
    terminationMessagePolicy: FallbackToLogsOnError
    command: [sh, -c, 'echo output; printf message >/dev/termination-log; exit 1']
