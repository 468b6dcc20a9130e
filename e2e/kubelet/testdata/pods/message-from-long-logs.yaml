# Of the output, the message keeps the last 80 lines, and of those the last 2048 bytes.
apiVersion: v1
kind: Pod
metadata:
  name: message-from-long-logs
spec:
  restartPolicy: Never
  containers:
  - name: many-lines
    image: localhost/busybox:1
    terminationMessagePolicy: FallbackToLogsOnError
    command: [sh, -c, 'seq 85; exit 1']
  - name: long-lines
    image: localhost/busybox:1
    terminationMessagePolicy: FallbackToLogsOnError
    command: [sh, -c, 'seq -w 1 700 | xargs -n 25; exit 1']
