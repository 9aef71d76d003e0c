import copy
import shutil
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, GPT2Config, GPT2LMHeadModel

from recap.core.errors import RecapError
from recap.core.settings.loading import load_any_settings, updated
from recap.core.training.loop import Trainer
from recap.core.training.weights import digest_weights, read_tensors
from recap.models.hcllm.training import build_task
from recap.models.hcllm.vision import LowRankMap
from recap.models.registry import load_model
from stage2.data.cases import Case


@pytest.fixture(scope="module")
def cases(corpus):
    """First visits and follow-ups, whose prompts differ in length."""
    found = [Case.of(corpus, study) for study in corpus.split("train")[:5]]
    assert {case.prior is None for case in found} == {True, False}
    return found


@pytest.fixture(scope="module")
def gpt2(stand_ins, tmp_path_factory):
    """Its positions are absolute, so it shows any shift that padding causes."""
    folder = tmp_path_factory.mktemp("gpt2")
    for path in (stand_ins / "llama").glob("tokenizer*"):
        shutil.copy(path, folder)
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=400, n_embd=16, n_layer=1, n_head=2, n_positions=160, initializer_range=0.5)
    GPT2LMHeadModel(config).save_pretrained(folder)
    return f"language_model.name={folder}"


def fit(task, folder):
    settings = task.model.settings
    return Trainer(task, settings.training, folder=folder, seed=0, precision=settings.precision).fit()


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("layout", ["llama", "gpt2"])
def test_batched_drafts_equal_single_ones(build, cases, gpt2, layout, beams):
    search = [f"generation.beams={beams}", "generation.repetition_penalty=2"]
    task = build("inputs=both", *search, *[gpt2] * (layout == "gpt2"))
    together = [draft.text for draft in task.model.draft(cases, task.images)]
    assert together == [task.model.draft([case], task.images)[0].text for case in cases]
    assert len(set(together)) > 1


@pytest.mark.parametrize("layout", ["llama", "gpt2"])
def test_losses_and_gradients_of_a_padded_batch_are_those_of_plain_transformers(build, cases, gpt2, layout):
    task = build("language_model.vocabulary=all", *[gpt2] * (layout == "gpt2"))
    model, targets = task.model, task.targets[: len(cases)]
    built = model.embed(list(map(model.visible, cases)), task.images)[0]
    prompts = [each.embeddings for each in built]
    losses, states = model.language.teacher_force(built, targets)
    gradients = torch.autograd.grad(losses.sum(), prompts)
    plain = AutoModelForCausalLM.from_pretrained(model.settings.language_model.name)
    for row, (prompt, ids) in enumerate(zip(prompts, targets, strict=True)):
        output = plain(
            inputs_embeds=torch.cat([prompt, model.language.embed(ids)])[None],
            labels=torch.tensor([[-100] * len(prompt) + ids]),
            output_hidden_states=True,
        )
        expected = output.loss * len(ids), output.hidden_states[-1][0, :-1]
        torch.testing.assert_close((losses[row], states[row]), expected, rtol=1e-4, atol=1e-3)
        gradient, image = torch.autograd.grad(expected[0], prompt)[0], slice(built[row].opening, None)
        torch.testing.assert_close(gradients[row][image], gradient[image], rtol=1e-3, atol=1e-2)


def test_our_greedy_search_is_that_of_transformers(build, cases):
    task = build("limit=5", "generation.min_length=2", "generation.max_length=30", "generation.no_repeat_ngram=2")
    model, language = task.model, task.model.language
    language.restrict(torch.arange(language.vocabulary_size) < 12)  # So that drafts end, at different lengths.
    settings = updated(model.settings, {"generation.repetition_penalty": 1.5}).generation
    with torch.no_grad(), language._full_vocabulary_logits():
        prompts = model.embed(list(map(model.visible, cases)), task.images)[0]
        inputs = language._padded([each.embeddings for each in prompts], "left")
        ours, theirs = (
            [[token for token in row if token != language.end] for row in search(*inputs, settings)]
            for search in (language._greedy, language._beam_search)
        )
    assert ours == theirs and len(set(map(len, ours))) > 1


@pytest.mark.parametrize("tuning", ["frozen", "lora", "full"])
def test_the_paper_preset_trains_only_what_it_should_and_reloads(corpus, on_stand_ins, cases, tmp_path, tuning):
    overrides = [*on_stand_ins, "limit=4", "training.max_steps=1", "training.validation_studies=1"]
    overrides += ["training.learning_rate=0.05", "training.encoder_learning_rate=0.05"]
    if tuning != "frozen":
        overrides += ["training.tune_encoder=true", "generation.min_length=0", "generation.max_length=4"]
    overrides += ["lora.rank=2"] * (tuning == "lora")
    task = build_task(corpus, load_any_settings("hcllm-paper", overrides), tmp_path)
    model, language = task.model, digest_weights(task.model.language.model)
    encoder, projection = copy.deepcopy(model.encoder.state_dict()), digest_weights(model.parts.projection)
    state = fit(task, tmp_path)

    assert model.parts.projection.prompt_tokens == 49
    assert all(state.history[0]["train"][name] > 0 for name in ("nll", "similarity", "contrastive", "structural"))
    assert digest_weights(model.language.model) == language
    assert digest_weights(model.parts.projection) != projection
    changed = {"lora" in name for name, now in model.encoder.state_dict().items() if not now.equal(encoder[name])}
    assert changed == {"frozen": set(), "lora": {True}, "full": {False}}[tuning]

    model.save(tmp_path / "model")
    saved = {name.partition(".")[0] for name in read_tensors(tmp_path / "model" / "trained.safetensors")[0]}
    assert saved == {"projection", "writable", *["adapters"] * (tuning == "lora")}
    assert (tmp_path / "model" / "encoder").exists() == (tuning == "full")
    loaded = load_model(tmp_path / "model")
    assert digest_weights(loaded.encoder) == digest_weights(model.encoder)
    assert loaded.draft(cases[:1])[0].text == model.draft(cases[:1])[0].text != ""


@pytest.mark.parametrize(
    ("inputs", "history", "reads"),
    [
        ("current", True, set()),
        ("prior_report", True, {"report"}),
        ("prior_image", True, {"image"}),
        ("both", True, {"image", "report"}),
        ("both", False, set()),
    ],
)
def test_the_prompt_depends_on_just_the_chosen_inputs(build, cases, monkeypatch, inputs, history, reads):
    task = build(f"inputs={inputs}", f"generation.history={history}")
    prompts, case = [], next(case for case in cases if case.prior)
    monkeypatch.setattr(task.model.language, "generate", lambda given, _: prompts.append(given[0].embeddings) or [""])
    others = {"image": cases[-1].image, "report": "The lungs are clear."}
    for changes in ({}, *({name: value} for name, value in others.items())):
        task.model.draft([replace(case, prior=replace(case.prior, **changes))], task.images)
    assert {name for name, prompt in zip(others, prompts[1:], strict=True) if not prompt.equal(prompts[0])} == reads


@pytest.mark.parametrize(
    ("setting", "first_visit", "follow_up"),
    [
        ("inputs=prior_report", False, False),
        ("inputs=both", False, True),
        ("generation.ban_false_priors=false", True, True),
    ],
)
def test_a_draft_compares_only_if_the_prompt_holds_the_prior_image(
    build, cases, monkeypatch, setting, first_visit, follow_up
):
    task, case = build(setting), next(case for case in cases if case.prior)
    monkeypatch.setattr(task.model.language, "generate", lambda *_: ["The left effusion has increased."] * 2)
    texts = {True: "the left effusion has increased .", False: "left effusion is present ."}
    drafts = task.model.draft([replace(case, prior=None), case], task.images)
    assert [draft.text for draft in drafts] == [texts[first_visit], texts[follow_up]]


def test_a_draft_is_silent_on_a_finding_without_a_training_case(build, cases, monkeypatch):
    task = build()
    monkeypatch.setattr(task.model.language, "generate", lambda *_: ["No effusion or pneumonia."])
    (draft,) = task.model.draft(cases[:1], task.images)
    assert draft.text == "no effusion ." and "Pneumonia" in draft.case.not_assessed


def test_a_batch_gives_one_gradient_however_it_is_divided(build):
    task = build()
    whole, *parts = (task(task.prepare(studies, 0)) for studies in ([0, 1, 2, 3, 4], [0, 1], [2], [3, 4]))
    assert whole.keys() == task.denominators([0]).keys()
    for name, loss in whole.items():
        divided = sum(part.get(name, 0) for part in parts)
        weight = task.projection.map.weight
        one, other = (torch.autograd.grad(each, weight, retain_graph=True)[0] for each in (loss, divided))
        torch.testing.assert_close(one, other, rtol=1e-2, atol=1e-3 * one.abs().max().item())
        assert one.any()


def test_a_cut_target_keeps_its_end_token_and_a_prior_is_cut_to_the_context(build, cases, gpt2, capsys):
    task = build(gpt2, "max_length=110", "language_model.max_prior_length=1000")
    prompts, long = task.model.prompts, "The heart is normal. " * 200
    assert "prior reports are cut" in capsys.readouterr().err
    assert len(prompts.target(long)) == 110 and prompts.target(long)[-1] == task.model.language.end
    assert len(prompts.build(torch.zeros(10, 16), None, long).embeddings) + 110 <= 160
    with pytest.raises(RecapError, match="reads 160"):
        build(gpt2, "max_length=150")


def test_a_restricted_model_writes_only_tokens_of_the_training_reports(build, cases):
    task = build("limit=5")
    model, rows = task.model, []
    model.settings = updated(model.settings, {"generation.min_length": 8})
    model.language.tokenizer.batch_decode = lambda found, **_: (
        rows.extend(token for row in found for token in row) or [""] * len(found)
    )
    model.draft(cases, task.images)
    known = {token for target in task.targets for token in target}
    assert len(rows) == 8 * len(cases) and set(rows) <= known and len(known) < model.language.vocabulary_size / 2


def test_the_low_rank_map_finds_the_feature_that_the_words_depend_on():
    torch.manual_seed(0)
    tokens = torch.randn(500, 2, 12) * torch.arange(1, 13) + 5
    mapping = LowRankMap(2, 12, 1, 4)
    mapping.fit(tokens, (tokens[:, 1, 3:4] > 5).float().repeat(1, 2), torch.randn(2, 4), torch.randn(2, 4))
    assert mapping.directions[1, 3, 0].abs() > 0.95 * mapping.directions.norm()
