# A failed postStart stops its container, preStop first.
apiVersion: v1
kind: Pod
metadata:
  name: hook-post-start-fails
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "cat /tmp/pre-stop; exit 6" TERM; touch /tmp/up; sleep 600 & wait']
    lifecycle:
      postStart:
        exec: {command: [sh, -c, 'until [ -e /tmp/up ]; do sleep 0.1; done; exit 1']}
      preStop:
        exec: {command: [sh, -c, 'echo preStop ran >/tmp/pre-stop']}
