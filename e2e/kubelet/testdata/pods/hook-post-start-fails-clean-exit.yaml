# Under Never, a container that exits with 0 after its postStart failed has succeeded.
apiVersion: v1
kind: Pod
metadata:
  name: hook-post-start-fails-clean-exit
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'trap "exit 0" TERM; touch /tmp/up; sleep 600 & wait']
    lifecycle:
      postStart:
        exec: {command: [sh, -c, 'until [ -e /tmp/up ]; do sleep 0.1; done; exit 1']}
