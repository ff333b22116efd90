"""Puts tiny models into a hub cache, under the repositories of Immich's models."""

import shutil

from support import VECTORS

COMMIT = "1" * 40
CLIP, SIGLIP, SIGLIP2 = "ViT-B-32__openai", "ViT-B-16-SigLIP__webli", "ViT-B-16-SigLIP2__webli"
# Each name has its repository, and the fixture of its architecture.
TINY = {
    CLIP: ("timm/vit_base_patch32_clip_224.openai", "open-clip"),
    SIGLIP: ("timm/ViT-B-16-SigLIP", "open-clip-siglip"),
    SIGLIP2: ("timm/ViT-B-16-SigLIP2", "open-clip-siglip2"),
}


def snapshot_of(folder, repository):
    """Makes the folder of a repository's files, in the cache under `folder`."""
    cached = folder / "hub" / ("models--" + repository.replace("/", "--"))
    (cached / "refs").mkdir(parents=True, exist_ok=True)
    (cached / "refs/main").write_text(COMMIT)
    (cached / "snapshots" / COMMIT).mkdir(parents=True, exist_ok=True)
    return cached / "snapshots" / COMMIT


def environment_of(folder):
    """The environment in which Percepta uses the cache under `folder`, and never the hub."""
    return {"HF_HUB_CACHE": str(folder / "hub"), "HF_HUB_OFFLINE": "1"}


def cache_with(folder, *names):
    """Caches a fixture under each of these names of TINY, and returns the environment."""
    for name in names:
        repository, fixture = TINY[name]
        snapshot = snapshot_of(folder, repository)
        shutil.copytree(VECTORS / fixture / "model", snapshot, dirs_exist_ok=True)
    return environment_of(folder)
