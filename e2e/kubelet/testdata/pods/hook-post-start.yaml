# postStart runs in its container, with its environment, and holds up the next container.
apiVersion: v1
kind: Pod
metadata:
  name: hook-post-start
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: first
    image: localhost/busybox:1
    env: [{name: WHO, value: first}]
    workingDir: /tmp
    command: [sh, -c, 'until [ -e /v/seen ]; do sleep 0.1; done; cat /tmp/private']
    lifecycle:
      postStart:
        exec: {command: [sh, -c, 'echo unheard; sleep 1; echo "$WHO in $PWD" | tee /tmp/private >/v/hook']}
    volumeMounts: [{name: v, mountPath: /v}]
  - name: second
    image: localhost/busybox:1
    command: [sh, -c, 'cat /v/hook; touch /v/seen']
    volumeMounts: [{name: v, mountPath: /v}]
