from datetime import UTC, datetime

import genai_prices
import pytest

from ousast.errors import UsageError
from ousast.models.billing import Rates, Tokens
from ousast.models.config import load_config

LOCAL = '[models.mine]\nbase_url = "http://127.0.0.1:8000/v1/"\n'


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    for variable in ("OPENAI_API_KEY", "DEEPSEEK_API_KEY", "MY_KEY"):
        monkeypatch.setenv(variable, "made-up-key-123")

    def load(text=""):
        (tmp_path / "ousast").mkdir(exist_ok=True)
        (tmp_path / "ousast/config.toml").write_text(text)
        return load_config(None)

    return load


def test_an_entry_becomes_a_model_that_holds_no_key(config):
    text = 'id = "big"\nkey_env = "MY_KEY"\ncontext = 8000\nprice = { input = 1, output = 4 }\n'
    model = config(LOCAL + text + '[tiers]\nstrong = "mine"').resolve("mine")
    assert (model.id, model.api, model.base_url) == ("big", "openai-chat", "http://127.0.0.1:8000/v1")
    assert (model.context, model.max_output, model.price) == (8000, 2000, Rates(1, 1, 1, 4))
    assert "made-up-key" not in repr(model)


def test_the_working_directory_is_never_read(tmp_path, monkeypatch):
    (tmp_path / "ousast").mkdir()
    for name in ("config.toml", "ousast/config.toml"):
        (tmp_path / name).write_text(LOCAL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", ".")
    assert load_config(None).models == {}
    with pytest.raises(UsageError, match="No such file"):
        load_config(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (LOCAL + "contxt = 1", "Did you mean `context`"),
        (LOCAL + "context = 0", "above zero"),
        (LOCAL + "slots = 0", "above zero"),
        (LOCAL + 'api = "openai"', "not an API"),
        (LOCAL + 'key_env = "sk_secret"', "not the key itself"),
        (LOCAL + "price = { input = 1 }", r"price.output` is missing"),
        (LOCAL + "price = { input = nan, output = 1 }", "zero or more"),
        (LOCAL + '[tiers]\nbest = "mine"', "not a setting"),
        ('[models.mine]\nbase_url = "127.0.0.1:8000"', "must be an address"),
        ('[models.mine]\nbase_url = "http://127.0.0.1:port"', "must be an address"),
        ('[models.mine]\nbase_url = "http://me:secret@127.0.0.1"', "no password"),
    ],
)
def test_mistakes_are_named_without_repeating_secrets(config, text, complaint):
    with pytest.raises(UsageError, match=complaint) as caught:
        config(text)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("mien", "Did you mean `mine`"),
        ("deepseek-v4-pro-max", "nearest id is `deepseek-v4-pro`"),
    ],
)
def test_models_that_cannot_run_are_refused(config, name, complaint):
    with pytest.raises(UsageError, match=complaint):
        config(LOCAL).resolve(name)


@pytest.mark.parametrize("value", ["", "two\nlines", "naïve"])
def test_a_missing_or_garbled_key_fails_at_once(config, monkeypatch, value):
    monkeypatch.setenv("DEEPSEEK_API_KEY", value)
    with pytest.raises(UsageError, match="DEEPSEEK_API_KEY"):
        config().resolve("deepseek-flash").read_key()


WELL_KNOWN = {
    "deepseek-flash": ("openai-chat", "DEEPSEEK_API_KEY"),
    "gpt-5.4": ("openai-chat", "OPENAI_API_KEY"),
    "gpt-5.4-mini-2026-03-17": ("openai-chat", "OPENAI_API_KEY"),
    "gpt-5.3-codex": ("openai-responses", "OPENAI_API_KEY"),
    "gpt-5.6-sol": ("openai-responses", "OPENAI_API_KEY"),
    "gpt-6-luna": ("openai-responses", "OPENAI_API_KEY"),
    "claude-haiku-5-5": ("anthropic", "ANTHROPIC_API_KEY"),
    "claude-opus-4-5-20251101": ("anthropic", "ANTHROPIC_API_KEY"),
    "gemini-3.1-pro-preview": ("gemini", "GEMINI_API_KEY"),
    "gemini-4-argon": ("gemini", "GEMINI_API_KEY"),
}


@pytest.mark.parametrize("name", WELL_KNOWN)
def test_well_known_models_need_no_config(config, name):
    model = config().resolve(name)
    assert (model.api, model.key_env, model.local) == (*WELL_KNOWN[name], False)
    assert model.editable == (model.api == "openai-chat")


@pytest.mark.parametrize("name", WELL_KNOWN)
@pytest.mark.parametrize(("prompt", "hour"), [(1000, 2), (1000, 15), (100_000, 15), (100_001, 15), (300_000, 15)])
def test_well_known_models_cost_what_the_price_list_says(config, name, prompt, hour):
    when = datetime(2027, 1, 5, hour, tzinfo=UTC)
    usage = genai_prices.Usage(input_tokens=prompt, cache_read_tokens=400, cache_write_tokens=200, output_tokens=50)
    listed = genai_prices.calc_price(usage, name, genai_request_timestamp=when).total_price
    rates = config().resolve(name).price.rates(prompt, when)
    assert rates.charge(Tokens(prompt - 600, 400, 200, 50)) == pytest.approx(float(listed))


def test_a_well_known_id_on_your_own_server_borrows_neither_price_nor_key(config):
    model = config(LOCAL + 'id = "deepseek-flash"').resolve("mine")
    assert (model.price, model.key_env) == (None, None)


def test_an_entry_can_override_just_the_price(config):
    model = config("[models.deepseek-flash]\nprice = { input = 1, output = 2 }").resolve("deepseek-flash")
    assert (model.base_url, model.price) == ("https://api.deepseek.com", Rates(1, 1, 1, 2))


def test_a_price_that_is_silent_on_cache_writes_does_not_understate_them(config):
    listed = config().resolve("gpt-6-astra-law").price.rates(300_000, datetime(2027, 1, 5, tzinfo=UTC))
    assert listed.cache_write == 1.25 * listed.input
    mine = LOCAL + 'id = "anthropic/claude-next"\nprice = { input = 4, output = 9'
    assert config(mine + " }").resolve("mine").price.cache_write == 5
    assert config(mine + ", cache_write = 0 }").resolve("mine").price.cache_write == 0


def test_claude_behind_a_gateway_still_needs_its_whole_history(config):
    assert not config(LOCAL + 'id = "anthropic/claude-opus-5.6"').resolve("mine").editable


def test_ollama_needs_no_address_and_borrows_none(config):
    model = config('[models.mine]\napi = "ollama"\nid = "gpt-oss-20b"\nslots = 2').resolve("mine")
    assert (model.base_url, model.key_env, model.price) == ("http://127.0.0.1:11434", None, None)
    assert (model.context, model.slots, model.editable) == (32_768, 2, True)


@pytest.mark.parametrize(
    ("host", "local"),
    [
        *((host, True) for host in ("localhost", "[::1]", "192.168.1.5", "100.64.0.1", "gpu-box", "gpu.local")),
        *((host, False) for host in ("example.com", "8.8.8.8", "localhost.example.com")),
    ],
)
def test_a_server_is_local_by_its_address(config, host, local):
    assert config(f'[models.mine]\nbase_url = "http://{host}:8000/v1"').resolve("mine").local is local
