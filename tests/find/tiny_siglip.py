"""A two-layer SigLIP with random weights, laid out like the real one's folder."""

import string


def write_tiny_siglip(folder):
    import sentencepiece
    import torch
    import transformers

    from kinelens_export.find.vocabulary import VOCABULARY

    with (folder / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*VOCABULARY, string.ascii_lowercase, string.digits]),
            model_writer=file,
            vocab_size=150,
            character_coverage=1.0,
            **{"pad_id": 0, "eos_id": 1, "unk_id": 2, "bos_id": -1, "minloglevel": 2},
        )
    # The width is the real one's, to match the stored typical photo.
    tower = {"hidden_size": 768, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.SiglipConfig(text_config={**tower, "vocab_size": 150}, vision_config=tower)
    torch.manual_seed(0)
    model = transformers.SiglipModel(config)
    with torch.no_grad():
        model.logit_scale.fill_(4.0)
        # Fresh biases are zero and norms one, which would hide a mistake in folding them.
        for parameter in model.parameters():
            if parameter.ndim == 1:
                parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return folder
