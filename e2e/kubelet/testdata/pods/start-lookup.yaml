# A command is found through the container's PATH, or from its working directory.
apiVersion: v1
kind: Pod
metadata:
  name: start-lookup
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: install
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      printf '#!/bin/sh\necho "$0" "$@"\n' >/v/tool
      chmod +x /v/tool
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: by-path
    image: localhost/busybox:1
    env: [{name: PATH, value: '/nowhere:/v'}]
    command: [tool, '', last]
    volumeMounts: [{name: v, mountPath: /v}]
  - name: relative
    image: localhost/busybox:1
    workingDir: /v
    command: [./tool]
    volumeMounts: [{name: v, mountPath: /v}]
