# hostPath for things that are made on demand.
apiVersion: v1
kind: Pod
metadata:
  name: volume-host-path-created
spec:
  restartPolicy: Never
  volumes:
  - {name: dir, hostPath: {path: /var/opt/host/shared/new/dir, type: DirectoryOrCreate}}
  - {name: file, hostPath: {path: /var/opt/host/shared/new-file, type: FileOrCreate}}
  - {name: parent, hostPath: {path: /var/opt/host/shared}}
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'stat -c "%n %F %a %u:%g" /dir /file; echo through >/dir/file; cat /parent/new/dir/file']
    volumeMounts: [{name: dir, mountPath: /dir}, {name: file, mountPath: /file}, {name: parent, mountPath: /parent}]
