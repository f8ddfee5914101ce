# docker compose --file docker/compose.yaml --file docker/compose.gpu.yaml up --detach
# The host needs NVIDIA's driver and Container Toolkit.
services:
  worker:
    image: hessflow-worker-gpu  # so that compose does not reuse the CPU's image
    pull_policy: build
    build:
      args:
        DEVICE: gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              device_ids: ["${WORKER_GPU:-0}"]
              capabilities: [gpu]
