# The deadline stops the pod gracefully, and fails it although every container exits with 0.
apiVersion: v1
kind: Pod
metadata:
  name: deadline
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 10
  containers:
  - name: done
    image: localhost/busybox:1
    command: [echo, in time]
  - name: late
    image: localhost/busybox:1
    command: [sh, -c, 'trap "cat /tmp/hook; exit 0" TERM; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'echo preStop ran >/tmp/hook']}
