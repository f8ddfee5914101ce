# Build from the repository root: docker build --file docker/Dockerfile .
FROM python:3.11-slim

ARG EXTRAS=sevennet
RUN pip install --no-cache-dir torch==2.13.0
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[${EXTRAS}]" \
    && useradd --create-home hessflow \
    && install --directory --owner hessflow /home/hessflow/.cache /home/hessflow/launches

USER hessflow
WORKDIR /home/hessflow/launches
ENTRYPOINT ["hessflow"]
CMD ["worker", "--wait"]
