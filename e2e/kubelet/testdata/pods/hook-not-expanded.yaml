# A hook's words, unlike a probe's, are not expanded.
apiVersion: v1
kind: Pod
metadata:
  name: hook-not-expanded
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env: [{name: A, value: a}]
    command: [sh, -c, 'trap "cat /tmp/words; exit 0" TERM; echo stop this pod; sleep 600 & wait']
    lifecycle:
      preStop:
        exec: {command: [sh, -c, 'echo "$@" >/tmp/words', sh, $(A), $$]}
