//! Dictation, transcription and speech.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::channels::server::{Request, Response, Server};
use crate::support::scenes::{born, call, is_running};
use crate::support::{Home, Ran, Reply, When, eventually};

const WORDS: &str = "Run the tests\nagain.";
/// It makes noise until it is ended.
const RECORDER: &str = r#"[ "$*" = '-q -t raw -r 16000 -c 1 -b 16 -e signed-integer -L -' ] || exit 1
    echo $$ > "$HOME/recorder"; while head -c 3200 /dev/urandom; do sleep 0.1; done"#;

/// As strict as OpenAI's and Groq's, with the requests that it has answered.
fn transcriber() -> (Server, Arc<Mutex<Vec<Request>>>) {
    let heard = Arc::<Mutex<Vec<Request>>>::default();
    let kept = heard.clone();
    let server = Server::start(move |request| {
        let refuse = |status, message: &str| Response::json(status, json!({"error": {"message": message}}));
        let is_sound = request.part("file").is_some_and(|file| match file.file_name.unwrap_or_default() {
            name if name.ends_with(".wav") => hound::WavReader::new(&file.content[..]).is_ok(),
            name => name.ends_with(".ogg") && file.content.starts_with(b"OggS"),
        });
        match (request.method.as_str(), request.path.as_str(), request.header("authorization")) {
            (_, _, "Bearer revoked-key") => refuse(401, "Incorrect API key provided: revoked-key"),
            ("POST", "/v1/audio/transcriptions", _) if is_sound && request.part("model").is_some() => {
                kept.lock().unwrap().push(request);
                Response::json(200, json!({"text": format!(" {WORDS}")}))
            }
            _ => refuse(400, "Invalid file format."),
        }
    });
    (server, heard)
}

fn pid(home: &Home, name: &str) -> i64 {
    crate::support::poll(|| home.noted(name).trim().parse().ok()).unwrap()
}

#[test]
fn dictation_is_a_draft_in_the_composer_or_the_focused_pane() {
    let ((model, home), (server, heard)) = (born(), transcriber());
    let home = home.with_program("rec", RECORDER).settings(&format!("transcribe_url = '{}/v1'", server.url()));
    let tty = home.open(120, 40);
    tty.command("m");
    tty.wait_for("May lisa record");
    assert_eq!(home.noted("recorder"), "");
    tty.send("y");
    tty.wait_for("██████████");
    tty.send("\r");
    tty.wait_for("❯ Run the tests again.");
    assert!(model.requests().is_empty() && !is_running(pid(&home, "recorder")));

    home.pane("shell", "while read -r line; do echo \"sent: $line\"; done");
    tty.wait_for("shell");
    tty.command("1");
    tty.command("m");
    tty.wait_for("██████████");
    tty.command("m");
    home.wait_text("shell", "Run the tests again.");
    assert!(!home.screen("shell").contains("sent:") && heard.lock().unwrap().len() == 2);
}

#[test]
fn esc_a_revocation_and_silence_send_nothing() {
    let ((_model, home), (server, heard)) = (born(), transcriber());
    let home = home.with_program("rec", RECORDER).settings(&format!("transcribe_url = '{}/v1'", server.url()));
    home.run(&["consent", "grant", "voice"]).ok();
    let tty = home.open(120, 40);
    let stops: [&dyn Fn(); 2] = [&|| tty.escape(), &|| _ = home.run(&["consent", "revoke", "voice"])];
    for stop in stops {
        tty.say("/voice");
        tty.wait_for("██████████");
        stop();
        tty.wait_gone("drop it");
        eventually("the recorder's end", || !is_running(pid(&home, "recorder")));
    }
    tty.wait_for("the recording is dropped");
    let home = home.with_program("rec", "head -c 32000 /dev/zero");
    home.run(&["consent", "grant", "voice"]).ok();
    tty.say("/voice");
    tty.wait_for("nothing was heard");
    assert!(heard.lock().unwrap().is_empty());
}

#[test]
fn each_key_goes_only_to_its_own_vendor() {
    let ((model, home), (server, heard)) = (born(), transcriber());
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: 8_000,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    hound::WavWriter::create(home.project().join("memo.WAV"), spec).unwrap().finalize().unwrap();
    let (url, input) = (format!("{}/v1", server.url()), json!({"audio_path": "memo.WAV"}));
    let asked = |home: &Home| {
        assert_eq!(call(&model, home, "transcribe", input.clone()), WORDS);
        let request = heard.lock().unwrap().pop().unwrap();
        format!(
            "{} {}",
            String::from_utf8(request.part("model").unwrap().content).unwrap(),
            request.header("authorization")
        )
    };
    let home = home.env("GROQ_API_KEY", "groq").env("GROQ_BASE_URL", &url);
    assert_eq!(asked(&home), "whisper-large-v3-turbo Bearer groq");
    let home = home.env("GROQ_BASE_URL", "").env("OPENAI_API_KEY", "revoked-key").env("OPENAI_BASE_URL", &url);
    assert!(call(&model, &home, "transcribe", input.clone()).ends_with("401: Incorrect API key provided: [key]"));
    let elsewhere = home.unreachable_url();
    let home = home
        .env("OPENAI_BASE_URL", elsewhere)
        .settings(&format!("transcribe_url = '{url}'\ntranscribe_model = 'tiny'"));
    assert_eq!(asked(&home), "tiny ");

    let mut opus = std::fs::File::create(home.project().join("memo.opus")).unwrap();
    std::io::Write::write_all(&mut opus, b"OggS").unwrap();
    assert_eq!(call(&model, &home, "transcribe", json!({"audio_path": "memo.opus"})), WORDS);
    opus.set_len(25_000_001).unwrap();
    assert!(call(&model, &home, "transcribe", json!({"audio_path": "memo.opus"})).contains("over 25 MB"));
}

#[test]
fn replies_are_read_without_their_code_until_esc() {
    let (model, home) = born();
    let speaker = r#"{ echo "$*"; cat; } > "$HOME/spoken"; echo $$ > "$HOME/speaker"; grep -q long "$HOME/spoken" && exec sleep 100; true"#;
    let home = home.with_program("espeak-ng", speaker).with_program("say", speaker);
    model.on(When::user("short one"), Reply::text("Run **this**:\n```sh\nrm -rf x\n```\nThen rest."));
    model.on(When::user("long one"), Reply::text("A long story."));
    home.run(&["short one"]).ok();
    assert_eq!(home.noted("spoken"), "");
    home.run(&["--voice", "short one"]).ok();
    assert!(home.noted("spoken").ends_with("\nRun this:\nThen rest."), "{}", home.noted("spoken"));
    call(&model, &home, "speak", json!({"text": "-w /tmp/x", "voice": "-w/tmp/y", "rate": 9_000}));
    assert!(home.noted("spoken").ends_with(" 450\n-w /tmp/x") && !home.noted("spoken").contains("/y"));

    std::fs::remove_file(home.user_home().join("speaker")).unwrap();
    let tty = home.open(120, 40);
    tty.say("/speak");
    tty.say("long one");
    let speaker = pid(&home, "speaker");
    tty.wait_for("esc quiet");
    tty.escape();
    eventually("silence", || !is_running(speaker));
}

/// ALSA plays into one file, and records from another.
fn with_sound_in_files(home: Home) -> Home {
    let dir = home.user_home().display().to_string();
    let device = |file: &str| format!("{{ type file slave.pcm null format raw {file} }}");
    let (played, heard) = (
        device(&format!("truncate false file \"{dir}/played\"")),
        device(&format!("file /dev/null infile \"{dir}/heard\"")),
    );
    home.put(
        home.user_home().join(".asoundrc"),
        format!("pcm.!default {{ type asym playback.pcm {played} capture.pcm {heard} }}"),
    );
    home
}

fn bytes_played(home: &Home) -> u64 {
    let files = home.user_home().read_dir().unwrap().flatten();
    let played = files.filter(|it| it.file_name().to_string_lossy().starts_with("played"));
    played.map(|it| it.metadata().unwrap().len()).sum()
}

#[test]
#[ignore = "needs the real programs"]
fn the_real_espeak_speaks() {
    let (model, home) = born();
    home.put(home.user_home().join(".asoundrc"), "pcm.!default { type hw card 99 }");
    assert!(call(&model, &home, "speak", json!({"text": "Hello."})).contains("espeak-ng cannot speak"));
    let home = with_sound_in_files(home);
    assert_eq!(
        call(&model, &home, "speak", json!({"text": "Good morning.", "voice": "en-gb", "rate": 160})),
        "It was said."
    );
    assert!(bytes_played(&home) > 20_000);
}

#[test]
#[ignore = "needs the real programs"]
fn the_real_piper_speaks_at_the_rate_that_she_asks_for() {
    let voice = super::tools().with_file_name("voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx");
    let length = |rate: u32| {
        let (model, home) = born();
        let home = with_sound_in_files(home).with_path(&super::tools().with_file_name("venv/bin"));
        let home = home.settings(&format!("piper_voice = '{}'", voice.display()));
        let input = json!({"text": "The tests pass, and nothing waits for you.\n\nGood.", "rate": rate});
        assert_eq!(call(&model, &home, "speak", input), "It was said.");
        bytes_played(&home)
    };
    // A second has 44,100 bytes.
    let (slow, fast) = (length(90), length(300));
    assert!(fast > 44_100 && slow > fast * 3 / 2, "{slow} {fast}");
}

#[test]
#[ignore = "needs a real Whisper: tests/scripts/whisper.sh"]
fn a_real_whisper_hears_what_espeak_has_said() {
    let (model, home) = born();
    let home = with_sound_in_files(home)
        .settings(&format!("transcribe_url = '{}'", std::env::var("LISA_TEST_WHISPER").unwrap()));
    let say = "espeak-ng -v en-us -s 130 -w memo.wav 'Please open the window and close the door.'
        sox memo.wav -t raw -r 16000 -b 16 -c 1 -e signed-integer \"$HOME/heard\" pad 0.3 1";
    Ran::of(home.program("sh").args(["-ec", say])).ok();
    let words = call(&model, &home, "transcribe", json!({"audio_path": "memo.wav"})).to_lowercase();
    assert!(words.contains("open the window"), "{words}");

    // The real arecord, for as long as the file lasts: that device has no clock, and never ends.
    let home =
        home.with_program("rec", r#"arecord -q -t raw -r 16000 -c 1 -f S16_LE | head -c $(wc -c < "$HOME/heard")"#);
    home.run(&["consent", "grant", "voice"]).ok();
    let tty = home.open(120, 40);
    tty.say("/voice");
    tty.wait_for("open the window");
}
