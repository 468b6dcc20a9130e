# A job beside a sidecar that ships its log. The sidecar gets time to read the
# last lines, and the pod's exit code is the job's.
volumes:
  - {name: logs, emptyDir: {}}
apps:
  - name: shipper
    role: sidecar
    command: [sh, -c, 'touch /logs/job; exec tail -n +1 -f /logs/job']
    volumeMounts: [{name: logs, mountPath: /logs}]
    lifecycle: {preStop: {sleep: {seconds: 2}}}
  - name: job
    command: [sh, -c, 'seq -f "line %g" 100 >>/logs/job; exit 7']
    volumeMounts: [{name: logs, mountPath: /logs}]
