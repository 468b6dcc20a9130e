# Output that does not end with a newline is kept as it is.
apiVersion: v1
kind: Pod
metadata:
  name: output-unfinished-line
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [printf, no final newline]
