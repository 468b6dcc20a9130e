# A command that cannot be run is a StartError, which does not stop the next container.
apiVersion: v1
kind: Pod
metadata:
  name: start-error
spec:
  restartPolicy: Never
  containers:
  - name: absent-from-path
    image: localhost/busybox:1
    command: [no-such-program]
  - name: absent-file
    image: localhost/busybox:1
    command: [/no/such/program]
  - name: not-executable
    image: localhost/busybox:1
    command: [/etc/passwd]
  - name: sibling
    image: localhost/busybox:1
    command: [echo, unaffected]
