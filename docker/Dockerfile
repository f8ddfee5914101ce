# Build from the repository root: docker build --file docker/Dockerfile .

# --build-arg DEVICE=gpu: for an NVIDIA GPU, several GB larger.
ARG DEVICE=cpu

# --target ocp: a CPU worker for the paper's models. conda-forge has torch's extensions compiled.
FROM mambaorg/micromamba:2 AS ocp

RUN micromamba install --yes --name base --override-channels --channel conda-forge \
    python=3.11 pip 'numpy<2' 'pytorch=2.4.1=cpu*' 'pytorch_scatter=*=cpu*' pytorch_sparse \
    && micromamba clean --all --yes
ENV PATH=/opt/conda/bin:$PATH
COPY --chown=mambauser pyproject.toml README.md LICENSE /source/
COPY --chown=mambauser src /source/src
RUN pip install --no-cache-dir "/source[ocp,saddle]" \
    && mkdir --parents /home/mambauser/.cache /home/mambauser/launches

WORKDIR /home/mambauser/launches
ENTRYPOINT ["hessflow"]
CMD ["worker", "--wait", "--category", "ocp"]

FROM python:3.11-slim AS cpu
ENV UV_TORCH_BACKEND=cpu

# torch's ordinary build has CUDA. Triton compiles the GPU's kernels as they are first used.
FROM python:3.11-slim AS gpu
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
    && rm --recursive /var/lib/apt/lists

# The default, since it comes last.
FROM ${DEVICE}

ARG EXTRAS=sevennet
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir uv \
    && echo torch==2.13.0 > /source/constraints.txt \
    && uv pip install --system --no-cache --compile-bytecode --constraints /source/constraints.txt "/source[${EXTRAS}]" \
    && useradd --create-home hessflow \
    && install --directory --owner hessflow /home/hessflow/.cache /home/hessflow/launches

USER hessflow
WORKDIR /home/hessflow/launches
ENTRYPOINT ["hessflow"]
CMD ["worker", "--wait"]
