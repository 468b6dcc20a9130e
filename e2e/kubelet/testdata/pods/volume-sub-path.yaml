# subPath mounts a directory or a file of a volume, and makes a missing one with the volume's mode.
apiVersion: v1
kind: Pod
metadata:
  name: volume-sub-path
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: fill
    image: localhost/busybox:1
    command: [sh, -c, 'mkdir /v/dir; echo in dir >/v/dir/a; echo a file >/v/conf']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [sh, -c, 'cat /dir/a /etc/app.conf; stat -c "%F %a" /new; touch /new/b; find /v | sort']
    volumeMounts:
    - {name: v, mountPath: /v}
    - {name: v, mountPath: /dir, subPath: dir}
    - {name: v, mountPath: /etc/app.conf, subPath: conf}
    - {name: v, mountPath: /new, subPath: made/here}
