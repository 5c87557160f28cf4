//! `top`: the gateway at work, in a terminal.

use std::collections::VecDeque;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use hubline_drivers::State;
use hubline_parcel::{Fact, Timestamp, Verdict};
use hubline_service::data_dir::DataDir;
use hubline_service::output::{Lines, brief, or_dash, plain};
use hubline_service::process::{Shutdown, shutdown_on_signal};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::{Color, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Paragraph, Row, Table, Wrap};
use ratatui::{DefaultTerminal, Frame};

use crate::Config;
use crate::insight::alerts::Store;
use crate::insight::{LinkState, ScannerStatus, Status};
use crate::journal::Reader;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const RATE_OVER: Duration = Duration::from_secs(10);
const MOST_SCANS: usize = 40;

#[derive(Args)]
pub struct Top {
    /// Stop after so many looks, a second apart [default: at q or Ctrl-C]
    #[arg(long)]
    count: Option<usize>,
}

struct Screen<'a> {
    config: &'a Config,
    /// The last is now. Empty while the gateway does not answer.
    looks: VecDeque<(Instant, Status)>,
    trouble: Option<String>,
    alerts: Vec<String>,
    scans: Vec<Fact>,
    /// How many scanners are above the screen.
    scrolled: usize,
}

impl Top {
    /// Off a terminal, or as JSON, it prints the status again and again.
    pub async fn run(self, config: &Config, out: &mut Lines, json: bool) -> Result<()> {
        let (data, stop, looks) = (
            crate::daemon::open_data_dir(config)?,
            shutdown_on_signal()?,
            self.count.unwrap_or(usize::MAX),
        );
        if json || !std::io::stdout().is_terminal() {
            let mut ticks = tokio::time::interval(LOOK_EVERY);
            for _ in 0..looks {
                if stop.run_until_cancelled(ticks.tick()).await.is_none() {
                    break;
                }
                if !json {
                    out.text(format_args!("\ntime       {}", hubline_service::now()))?;
                }
                out.item(&super::status(config, &data).await?, json)
                    .and_then(|()| out.flush())?;
            }
            return Ok(());
        }
        let mut screen = Screen {
            config,
            looks: VecDeque::new(),
            trouble: None,
            alerts: Vec::new(),
            scans: Vec::new(),
            scrolled: 0,
        };
        let shown = screen
            .show(&mut ratatui::try_init()?, &data, &stop, looks)
            .await;
        ratatui::restore();
        shown
    }
}

impl Screen<'_> {
    async fn show(
        &mut self,
        terminal: &mut DefaultTerminal,
        data: &DataDir,
        stop: &Shutdown,
        looks: usize,
    ) -> Result<()> {
        for _ in 0..looks {
            let next_look = Instant::now() + LOOK_EVERY;
            let looked = tokio::time::timeout(3 * LOOK_EVERY, self.look(data)).await;
            self.trouble = looked
                .unwrap_or_else(|_| Err(anyhow::anyhow!("the gateway does not answer")))
                .err()
                .map(|cause| format!("{cause:#}"));
            if self.trouble.is_some() {
                // Old numbers must not pass for current ones.
                self.looks.clear();
            }
            loop {
                terminal.draw(|frame| self.draw(frame))?;
                if stop.is_cancelled() {
                    return Ok(());
                }
                if !event::poll(next_look.saturating_duration_since(Instant::now()))? {
                    break;
                }
                let Event::Key(key) = event::read()? else {
                    continue;
                };
                let scanners = self
                    .looks
                    .back()
                    .map_or(0, |(_, status)| status.scanners.len());
                match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                        return Ok(());
                    }
                    KeyCode::Down => {
                        self.scrolled = (self.scrolled + 1).min(scanners.saturating_sub(1))
                    }
                    KeyCode::Up => self.scrolled = self.scrolled.saturating_sub(1),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn look(&mut self, data: &DataDir) -> Result<()> {
        let status = super::status(self.config, data).await?;
        self.looks.retain(|(at, earlier)| {
            at.elapsed() <= RATE_OVER && earlier.process_id == status.process_id
        });
        self.looks.push_back((Instant::now(), status));
        let alerts = Store::open(data)?.list(false)?;
        self.alerts = alerts
            .iter()
            .map(|alert| {
                plain(
                    format!(
                        "{} {}: {}",
                        alert.finding.kind, alert.finding.subject, alert.finding.message
                    )
                    .replace(" :", ":")
                    .as_str(),
                )
            })
            .collect();
        self.scans = Reader::open(data)?
            .latest_scans(MOST_SCANS)?
            .into_iter()
            .map(|entry| entry.fact)
            .collect();
        Ok(())
    }

    /// Scans a second, lately.
    fn rate(&self, scanner: &ScannerStatus) -> Option<f64> {
        let ((then, earlier), (now, _)) = (self.looks.front()?, self.looks.back()?);
        let before = earlier
            .scanners
            .iter()
            .find(|own| own.id == scanner.id)?
            .scans();
        (now > then)
            .then(|| scanner.scans().saturating_sub(before) as f64 / (*now - *then).as_secs_f64())
    }

    fn time(&self, at: Timestamp) -> String {
        self.config
            .calendar
            .local_exact(at)
            .strftime("%T")
            .to_string()
    }

    fn draw(&self, frame: &mut Frame<'_>) {
        let title = format!("{}  {}", self.config.hub, self.time(hubline_service::now()));
        let Some((_, status)) = self.looks.back() else {
            let lines = vec![
                title.bold().into(),
                plain(self.trouble.as_deref().unwrap_or_default())
                    .red()
                    .into(),
            ];
            return frame.render_widget(
                Paragraph::new(lines).wrap(Wrap { trim: true }),
                frame.area(),
            );
        };
        let (summary, width) = (
            self.summary(title, status),
            usize::from(frame.area().width.max(1)),
        );
        let troubles = self.troubles(status);
        let trouble_rows: usize = troubles
            .iter()
            .map(|line| line.width() / (width * 7 / 8).max(1) + 1)
            .sum();
        let height = usize::from(frame.area().height);
        // The scanners come first, then what is wrong, and the latest scans get what is left.
        let room = height.saturating_sub(summary.len() + 2);
        let scanner_rows = (status.scanners.len() + 1).min(room - trouble_rows.min(room / 2));
        let (sizes, is_cut) = (
            [
                summary.len(),
                scanner_rows,
                trouble_rows.min(room - scanner_rows),
            ],
            scanner_rows + trouble_rows > room,
        );
        let mut summary = summary;
        if is_cut || status.scanners.len() >= scanner_rows {
            summary[0].push_span(
                format!(
                    "  {} scanners and {} troubles do not all fit",
                    status.scanners.len(),
                    troubles.len()
                )
                .yellow(),
            );
        } else {
            summary[0].push_span("  q quits".dim());
        }
        let sizes = sizes.map(|rows| Length(rows as u16));
        let [top, scanners, wrong, scans] =
            Layout::vertical([sizes[0], sizes[1], sizes[2], Fill(1)])
                .spacing(1)
                .areas(frame.area());
        frame.render_widget(Text::from(summary), top);
        frame.render_widget(self.scanners(status), scanners);
        frame.render_widget(Paragraph::new(troubles).wrap(Wrap { trim: true }), wrong);
        frame.render_widget(self.latest_scans(), scans);
    }

    fn summary(&self, title: String, status: &Status) -> Vec<Line<'static>> {
        let rate: f64 = status
            .scanners
            .iter()
            .filter_map(|scanner| self.rate(scanner))
            .sum();
        let state = if status.running {
            format!("  {:.1} scans/s", rate.abs()).into()
        } else {
            "  NOT RUNNING".red().bold()
        };
        let link = format!("link {}", status.link).fg(match status.link {
            LinkState::Up => Color::Green,
            LinkState::NoCloud => Color::Reset,
            LinkState::Down | LinkState::NotEnrolled => Color::Red,
        });
        let plan = status
            .sort_plan_version
            .map_or("none".into(), |version| format!("version {version}"));
        let figures = format!(
            "  backlog {}  replica {}  plan {plan}  alerts {}",
            status.backlog, status.replica, status.alerts
        );
        vec![
            Line::from(vec![title.bold(), state]),
            Line::from(vec![link, figures.into()]),
        ]
    }

    fn troubles(&self, status: &Status) -> Vec<Line<'static>> {
        let own = [
            ("disk", &status.journal_trouble),
            ("reload", &status.reload_trouble),
            ("link", &status.link_trouble),
        ];
        let own = own
            .into_iter()
            .filter_map(|(what, trouble)| Some(format!("{what}: {}", trouble.as_ref()?)));
        let of_scanners = status
            .scanners
            .iter()
            .filter_map(|scanner| Some(format!("{}: {}", scanner.id, scanner.why()?)));
        let alerts = self
            .alerts
            .iter()
            .map(|alert| Line::from(alert.clone().yellow()));
        own.chain(of_scanners)
            .map(|text| Line::from(plain(&text).red()))
            .chain(alerts)
            .collect()
    }

    /// Those in trouble come first, so that they are on the screen.
    fn scanners(&self, status: &Status) -> Table<'static> {
        let mut scanners = Vec::from_iter(&status.scanners);
        scanners.sort_by_key(|scanner| scanner.why().is_none());
        let row = |scanner: &&ScannerStatus| {
            let scans = scanner.scans();
            let read = (1000 * (scans - scanner.count(Verdict::NoRead))).checked_div(scans);
            let colour = match scanner.state {
                _ if scanner.why().is_some() => Color::Red,
                State::Connected => Color::Green,
                _ => Color::Reset,
            };
            let figures = [
                self.rate(scanner).map(|rate| format!("{rate:.1}")),
                Some(scans.to_string()),
                read.map(|permille| format!("{}.{}%", permille / 10, permille % 10)),
                scanner
                    .last_scan
                    .map(|at| brief(hubline_service::now().since(at))),
            ];
            let words = [
                scanner.id.to_string().into(),
                scanner.role.as_str().into(),
                scanner.state.to_string().fg(colour).into(),
            ];
            Row::new(
                words
                    .into_iter()
                    .chain(figures.map(|figure| Line::from(or_dash(figure)).right_aligned())),
            )
        };
        let headings = ["SCANNER", "ROLE", "STATE"].map(Line::from).into_iter();
        let headings = headings.chain(
            ["SCANS/S", "SCANS", "READ", "LAST SCAN"].map(|word| Line::from(word).right_aligned()),
        );
        let id_width = scanners
            .iter()
            .map(|scanner| scanner.id.as_str().chars().count() as u16)
            .max()
            .unwrap_or(0)
            .clamp(8, 24);
        let widths = [id_width, 8, 9, 8, 10, 7, 9].map(Length);
        Table::new(scanners.iter().skip(self.scrolled).map(row), widths)
            .header(Row::new(headings).reversed())
    }

    fn latest_scans(&self) -> Table<'static> {
        let row = |fact: &Fact| {
            let subject = fact
                .tracking_number
                .as_ref()
                .or(fact.container.as_ref())
                .map(|name| name.as_str());
            let cells = [
                self.time(fact.recorded_at),
                or_dash(fact.device_id.as_ref()),
                plain(&or_dash(subject.or(fact.reason.as_deref()))),
                or_dash(
                    fact.verdict
                        .map(|verdict| if fact.test { "test" } else { verdict.as_str() }),
                ),
                or_dash(fact.chute.as_ref()),
            ];
            let is_amiss = matches!(
                fact.verdict,
                Some(Verdict::NoRead | Verdict::Unknown | Verdict::Conflict)
            );
            Row::new(cells).fg(if is_amiss {
                Color::Yellow
            } else {
                Color::Reset
            })
        };
        let headings = Row::new(["TIME", "SCANNER", "PARCEL", "VERDICT", "CHUTE"]).reversed();
        Table::new(self.scans.iter().map(row), [8, 14, 30, 8, 12].map(Length)).header(headings)
    }
}
