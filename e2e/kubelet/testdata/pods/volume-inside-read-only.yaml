# A volume can be mounted inside a read-only one.
apiVersion: v1
kind: Pod
metadata:
  name: volume-inside-read-only
spec:
  restartPolicy: Never
  volumes:
  - name: fields
    downwardAPI:
      items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
  - {name: v, emptyDir: {}}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'touch /conf/scratch/file; ls /conf /conf/scratch']
    volumeMounts: [{name: fields, mountPath: /conf}, {name: v, mountPath: /conf/scratch}]
