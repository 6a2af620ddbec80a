FROM python:3.11-slim
# For cards, build with --build-arg EXTRAS=s3,gpu.
ARG EXTRAS=s3
COPY pyproject.toml requirements.lock README.md LICENSE /source/
COPY tdleaf /source/tdleaf
RUN pip install --no-cache-dir --constraint /source/requirements.lock "/source[$EXTRAS]" \
    && rm -r /source && useradd --uid 1000 --create-home tdleaf
# The engine is compiled at the first start, for the CPU that it then finds.
USER 1000
WORKDIR /home/tdleaf
EXPOSE 2222
ENTRYPOINT ["tdleaf"]
