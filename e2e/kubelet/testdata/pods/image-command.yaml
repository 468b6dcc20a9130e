# command replaces the image's entrypoint and cmd; args replaces only cmd. The image's words are not
# expanded.
apiVersion: v1
kind: Pod
metadata:
  name: image-command
spec:
  restartPolicy: Never
  containers:
  - name: neither
    image: localhost/configured:1
    env: [{name: COLOUR, value: red}]
  - name: args
    image: localhost/configured:1
    args: [mine, $(SHAPE)]
  - name: command
    image: localhost/configured:1
    command: [echo, command]
  - name: both
    image: localhost/configured:1
    command: [echo, command]
    args: [args]
  - name: args-without-entrypoint
    image: localhost/busybox:1
    args: [echo, args]
