# stdout and stderr stay apart, also when a user other than root opens them by name.
apiVersion: v1
kind: Pod
metadata:
  name: output-streams
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    securityContext: {runAsUser: 1000}
    command:
    - sh
    - -c
    - |
      echo out; echo err >&2
      echo named out >/dev/stdout; echo named err >/dev/stderr
      echo; printf 'tab\there, é\n'
