# A mountPath may be relative or end with a slash, and a volume with no source is an emptyDir.
apiVersion: v1
kind: Pod
metadata:
  name: volume-odd-paths
spec:
  restartPolicy: Never
  volumes: [{name: v}]
  containers:
  - name: main
    image: localhost/busybox:1
    workingDir: /tmp
    command: [sh, -c, 'touch /data/file; ls /other']
    volumeMounts: [{name: v, mountPath: data}, {name: v, mountPath: /other/}]
