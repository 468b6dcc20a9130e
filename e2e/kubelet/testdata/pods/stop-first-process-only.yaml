# Only a container's first process gets TERM.
apiVersion: v1
kind: Pod
metadata:
  name: stop-first-process-only
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      sh -c 'trap "echo the child got TERM" TERM; touch /tmp/up; sleep 600 & wait' &
      trap 'sleep 1; echo the parent got TERM; exit 0' TERM
      until [ -e /tmp/up ]; do sleep 0.1; done
      echo stop this pod
      wait
