# Death by signal N is exit code 128+N.
apiVersion: v1
kind: Pod
metadata:
  name: exit-signals
spec:
  restartPolicy: Never
  shareProcessNamespace: true
  containers:
  - name: kill
    image: localhost/busybox:1
    command: [sh, -c, 'kill -KILL $$$$']
  - name: term
    image: localhost/busybox:1
    command: [sh, -c, 'kill -TERM $$$$']
  - name: usr2
    image: localhost/busybox:1
    command: [sh, -c, 'kill -USR2 $$$$']
