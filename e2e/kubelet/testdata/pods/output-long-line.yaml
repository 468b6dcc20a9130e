# A line longer than 16 KiB arrives whole.
apiVersion: v1
kind: Pod
metadata:
  name: output-long-line
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'seq -s " " 10000 12800']
