# The termination message is read after success too, from any path, as any user, unchanged.
apiVersion: v1
kind: Pod
metadata:
  name: message-file
spec:
  restartPolicy: Never
  containers:
  - name: success
    image: localhost/busybox:1
    command: [sh, -c, 'printf "all well" >/dev/termination-log']
  - name: own-path
    image: localhost/busybox:1
    terminationMessagePath: /tmp/why
    securityContext: {runAsUser: 1000}
    command: [sh, -c, 'printf "  two\nlines\n\n" >/tmp/why; exit 1']
  - name: silent
    image: localhost/busybox:1
    command: [sh, -c, 'echo only in the log; exit 1']
