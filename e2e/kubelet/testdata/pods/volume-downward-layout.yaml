# The files of a downwardAPI volume are links into a hidden directory.
apiVersion: v1
kind: Pod
metadata:
  name: volume-downward-layout
spec:
  restartPolicy: Never
  volumes:
  - name: v
    downwardAPI:
      items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'stat -c "%N" /v/namespace']
    volumeMounts: [{name: v, mountPath: /v}]
