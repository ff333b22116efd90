"""The tensors of Gemma 3n's MobileNetV5, whose blocks differ too much to be grown from one."""

from random_model import Shape

Shapes = dict[str, Shape]


def _under(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


def _normed(name: str, outputs: int, inputs: int, side: int = 1) -> Shapes:
    return _under(name, {"conv.weight": (outputs, inputs, side, side), "bn.weight": (outputs,)})


def _edge(inputs: int, outputs: int) -> Shapes:
    return {
        "conv_exp.weight": (4 * inputs, inputs, 3, 3),
        "bn1.weight": (4 * inputs,),
        "conv_pwl.weight": (outputs, 4 * inputs, 1, 1),
        "bn2.weight": (outputs,),
    }


def _inverted(inputs: int, outputs: int, expansion: int, start: int = 0, mid: int = 0) -> Shapes:
    inner = expansion * inputs
    return (
        (_normed("dw_start", inputs, 1, start) if start else {})
        | _normed("pw_exp", inner, inputs)
        | (_normed("dw_mid", inner, 1, mid) if mid else {})
        | _normed("pw_proj", outputs, inner)
        | {"layer_scale.gamma": (outputs,)}
    )


def _attention(width: int, heads: int, head_width: int, shrinks_keys: bool) -> Shapes:
    source: Shapes = {"proj.weight": (head_width, width, 1, 1)}
    if shrinks_keys:
        source |= {"down_conv.weight": (width, 1, 3, 3), "norm.weight": (width,)}
    return {
        "norm.weight": (width,),
        "attn.query.proj.weight": (heads * head_width, width, 1, 1),
        **_under("attn.key", source),
        **_under("attn.value", source),
        "attn.output.proj.weight": (width, heads * head_width, 1, 1),
        "layer_scale.gamma": (width,),
    }


def mobilenet_shapes() -> Shapes:
    stages = [
        [_edge(64, 128), _edge(128, 128), _edge(128, 128)],
        [_inverted(128, 256, 6, 3, 5)] + [_inverted(256, 256, 4, side) for side in (5, 3, 5, 3)],
        [_inverted(256, 640, 6, 5, 5)]
        + [_inverted(640, 640, 4, 5)] * 7
        + [_inverted(640, 640, 1)]
        + [_attention(640, 12, 64, True), _inverted(640, 640, 2)] * 14,
        [_inverted(640, 1280, 6, 5, 5)]
        + [_attention(1280, 16, 96, False), _inverted(1280, 1280, 2)] * 19,
    ]
    shapes = _normed("v.conv_stem", 64, 3, 3) | {"v.conv_stem.conv.bias": (64,)}
    for s, stage in enumerate(stages):
        for b, block in enumerate(stage):
            shapes |= _under(f"v.blk.{s}.{b}", block)
    shapes |= _normed("v.msfa.ffn.pw_exp", 3840, 1920) | _normed("v.msfa.ffn.pw_proj", 2048, 3840)
    shapes |= {"v.msfa.norm.weight": (2048,), "mm.soft_emb_norm.weight": (2048,)}
    return shapes | {"mm.input_projection.weight": (2048, 2048)}
