# The first restart is immediate, and the second waits for ten seconds.
apiVersion: v1
kind: Pod
metadata:
  name: restart-back-off
spec:
  restartPolicy: OnFailure
  volumes: [{name: v, emptyDir: {}}]
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      echo x >>/v/runs
      run=$(wc -l </v/runs)
      echo "run $run"
      if [ $run = 3 ]; then [ $(($(date +%s) - $(cat /v/ended))) -ge 9 ] && echo waited; exit; fi
      date +%s >/v/ended
      exit $((10 + run))
    volumeMounts: [{name: v, mountPath: /v}]
