# Any CUDA image will do, unchanged. This one prints the size of its GPU: its limit of 4 GiB.
apiVersion: v1
kind: Pod
metadata:
  name: cotenant-example
spec:
  restartPolicy: Never
  # runtimeClassName: nvidia  # unless NVIDIA's runtime is the node's default
  containers:
    - name: torch
      image: pytorch/pytorch
      command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] / 2**30, 'GiB')"]
      resources:
        limits:
          cotenant.io/gpu: 1
          # In the chart's memoryUnit. Without this line the pod sees the whole card.
          cotenant.io/memory: 4
