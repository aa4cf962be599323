format_version: 1
cudnntrace: "0.1.0"
model: "n=1"
command: "echo 1"
directory: "/home/user"
started: "2026-12-25T12:00:00+0000"
host: "node7"
cpu: "A CPU"
gpus: ["A GPU", "A GPU"]
cuda_driver: "13.0"
exit_status: 0
wall_time: 1.5
