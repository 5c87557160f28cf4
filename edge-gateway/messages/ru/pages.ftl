# The pages. A message such as `status-created` is one of a family, and its end is a word of the code.

## How numbers and dates are written. The date is in the notation of strftime.

thousands-separator = { "\u00A0" }
decimal-separator = ,
date-format = %d.%m.%Y
seconds = { $count } с
minutes = { $count } мин
hours = { $count } ч
days =
    { $count ->
        [one] { $count } день
        [few] { $count } дня
       *[other] { $count } дней
    }
kilograms = { $weight } кг
centimetres = { $size } см
parcel-count =
    { $count ->
        [one] { $count } посылка
        [few] { $count } посылки
       *[other] { $count } посылок
    }

## The frame

skip = Перейти к содержимому
sections = Разделы
board = Табло
station = Станция
queues = Очереди
containers = Контейнеры
devices = Сканеры
sort-plan = План сортировки
report = Отчёт
people = Люди
activity = Журнал
own-menu = Учётная запись и настройки
switch-theme = Светлая или тёмная тема
search = Поиск
search-label = Номер, его последние цифры или контейнер
search-hint = Поиск
as-of = данные на { $time }
catching-up = Шлюз ещё обрабатывает последние события, и часть из них может быть не видна. Обновите страницу чуть позже.
counts-behind = Счётчики отстают: последние сканы ещё не учтены.
contact-lost = Нет связи со шлюзом. Подключаемся снова…
no-answer = Шлюз не ответил. Прежде чем повторить, проверьте, не выполнено ли действие.
to-the-board = На табло
problem-not-found = Не найдено
problem-forbidden = Нет доступа
problem-other = Не получилось
no-such-page = Такой страницы нет.
gateway-failed = Шлюзу не удалось это выполнить: { $cause }
done-but-not-recorded = Выполнено, но не записано в журнал действий: { $cause }
unknown-host = Шлюз не отвечает на это имя. Откройте его по адресу или добавьте имя в names в разделе [web].
not-from-our-page = Запрос пришёл не со страниц этого шлюза. Разрешите cookie и обновите страницу.
too-large = Слишком большой объём. Размер файла — не более { $limit } МиБ.

## Words that several pages use

action = Действие
actions = Действия
add = Добавить
and-more = ещё { $count }
chute = Лоток
close = Закрыть
container = Контейнер
count = Кол-во
destination = Назначение
from = Откуда
kind = Тип
name = Имя
next = Далее
next-hub = Следующий хаб
note = Примечание
nothing-yet = Пока ничего
open = Открыть
parcel = Посылка
parcels = Посылок
postcode = Индекс
previous = Назад
print = Печать
reason = Причина
save = Сохранить
scanner = Сканер
service = Услуга
since = с { $time }
status = Статус
time = Время
weight = Вес
who = Кто
last-seen = Последняя отметка

## Forms

invalid-form = Форма заполнена неверно. Обновите страницу.
invalid-name = В имени должно быть от 1 до 64 символов.
invalid-note = Примечание — одна строка до 500 символов.
invalid-seal = Номер пломбы — до 40 букв, цифр, пробелов и знаков - _ . / :
invalid-chute = Название лотка — до 32 букв, цифр, пробелов и знаков - _ . / :
invalid-to = Код хаба — до 32 букв, цифр и знаков - и _
invalid-also = Укажите до 16 кодов хабов через пробел или запятую.
invalid-day = Укажите дату в виде 2027-01-31.

## Signing in

sign-in = Войти
sign-in-at = Вход в { $hub }
sign-in-with-password = Войти по паролю
sign-out = Выйти
password = Пароль
new-password = Новый пароль
current-password = Текущий пароль
password-again = Повторите пароль
change-password = Сменить пароль
badge-instead = Войти по бейджу на станции
wrong-password = Неверное имя или пароль.
passwords-differ = Пароли не совпадают.
too-many-tries = Слишком много неудачных попыток. Подождите { $count } с.
sign-in-first = Сеанс завершён. Войдите снова.
not-allowed = Для вашей роли это недоступно. Обратитесь к начальнику смены.
needs-password = Бейдж даёт только права оператора. Для этого действия войдите по паролю.
set-up = Создать учётную запись
set-up-title = Настройка { $hub }
set-up-text = В этом хабе ещё нет начальника смены. Создайте его учётную запись: из неё добавляют всех остальных.
set-up-elsewhere = В этом хабе ещё нет начальника смены. Откройте эту страницу на самом шлюзе или выполните там команду:
set-up-already = В этом хабе уже есть начальник смены. Войдите.

## The board

flow-inbound = Приёмка
flow-sorted = Сортировка
flow-outbound = Отправка
an-hour = в час
of-capacity = { $percent }% от { $capacity }
this-shift = { $parcels } за смену
read-rate = Считывание
no-reads-last-hour = Нечитаемых за час: { $parcels }
cloud-link = Связь с облаком
link-up = На связи
link-down = Нет связи
link-not-enrolled = Не подключён
link-no-cloud = Без облака
belt-goes-on = Конвейер работает
backlog = В очереди
time-to-drain = Уйдёт за
drain-done = Всё ушло
drain-never = Не убывает
replica-age = Возраст копии
replica-parcels = Посылок в копии
last-hour = Последний час
shift = Смена
parcels-so-far = посылок с начала
lines = Линии
directions = Направления
chute-fill = Заполнение лотков
latest-scans = Последние сканы
no-scanners = Сканеры не настроены
disk-alarm = Сбой диска: { $cause }
cut-link = Отключить связь
restore-link = Вернуть связь

## The station. These are read from a distance, so keep them short.

choose-job = Выберите операцию
job = Операция
job-unload = Разгрузка
job-sort = Сортировка
job-bag = В мешок
job-load = Погрузка
job-dispatch = На доставку
job-look_up = Справка
finish = Завершить
type-a-number = Введите номер
print-cards = Печать карточек операций
job-cards = Карточки операций
job-cards-text = Закрепите их у станции. Скан карточки заменяет нажатие кнопки.
station-scan-badge = Сканируйте бейдж
station-badge-first = Сначала сканируйте бейдж
station-unknown-badge = Бейдж не действует
station-welcome = Вход: { $name }
station-job-first = Сначала выберите операцию
station-begin-unload = Сканируйте прицеп или мешок
station-begin-sort = Сканируйте посылку
station-begin-bag = Сканируйте мешок
station-begin-load = Сканируйте прицеп
station-begin-dispatch = Сканируйте посылку
station-begin-look_up = Сканируйте посылку или контейнер
station-done-unload = Принято
station-done-sort = Положите в
station-done-bag = В мешке
station-done-load = Погружено
station-done-dispatch = На доставку
station-chosen = Сканируйте посылки
station-again = Скан уже был
station-refused = Стоп
station-held = Удержание: отложите
station-exception = Проблема: отложите
station-unknown = Неизвестная посылка
station-missorted = Засыл: отправьте дальше
station-no-rule = Лоток не задан
station-wrong-trailer = Не тот прицеп
station-wrong-bag = Не тот мешок
station-not-read = Это не номер посылки
station-not-read-advice = Сканируйте другой код на этикетке или введите номер.
station-next-bag-advice = Чтобы начать новый мешок, завершите этот.
station-bad-scan = Код слишком длинный или повреждён
station-bound-for = Направление: { $place }
station-last-seen = Последняя отметка: { $hub }
station-inside = Внутри { $name }
station-items = Мест: { $count }
station-new-bag = Новый мешок
station-new-bag-advice = Направление задаст первая посылка.
station-first-parcel-unknown = Неизвестно, куда идёт { $number }; начните мешок с другой посылки
station-trailer-first = Сначала сканируйте прицеп
station-trailer-not-open = { $name } не открыт; откройте его в разделе «Контейнеры»
station-no-manifest = Манифеста нет: недостача и излишки неизвестны.
station-nothing-to-finish = Завершать нечего
station-changed = { $name } закрыт и снова в работе; сканируйте его заново
station-close-trailer = Отправить?
station-close-trailer-advice = Посылки будут отправлены. Чтобы подтвердить — ещё раз «Завершить».
station-shorts = Недостача: { $count }
station-overs = Излишек: { $count }
station-missorts = Засыл: { $count }
station-held-aboard = Внутри на удержании: { $count }
station-left-behind = Не погружено мест: { $count }
station-not-sent = Ещё не проверено
station-not-sent-advice = Нет связи со шлюзом. Скан сохранён; оставьте посылку у себя.
station-waiting = Сканов ждёт отправки:
station-too-many-waiting = Очередь сканов полна. Не принято.
station-still-sending = Сканы ещё отправляются

## A parcel

find = Найти
nothing-found = Здесь нет посылок с таким окончанием номера.
type-more = введите больше цифр, чтобы сузить поиск
details = Сведения
timeline = История в этом хабе
not-seen-here = В этом хабе её не сканировали.
origin = Хаб отправления
via = Через
consignment = Партия
declared = Заявлено
measured = Измерено
hold = Удержание
to-chute = Лоток { $chute }.
was-keyed-in = Код не прочитался, номер введён вручную.
plan-version = план сортировки { $version }
voided = Отменён
void = Отменить скан
put-on-hold = Удержать
hold-kind = Тип удержания
release = Снять удержание
release-intercept = Снять перехват
release-customs = Снять таможенное удержание
return = Вернуть отправителю
resolve = Закрыть проблему
raise-exception = Отметить проблему
exception-kind = Тип проблемы
photo = Фото
photo-by = Фото: { $name }, { $time }
note-advice = Примечание уходит в облако, поэтому не пишите в нём имён и адресов. Фото остаётся в этом хабе.
relabel = Заменить этикетку
new-label = Новый номер, если он меняется
print-label = Напечатать этикетку
relabel-needs-label = Укажите номер с новой этикетки или выберите печать.
not-printed = Этикетка записана, но НЕ напечатана: { $cause }
not-a-photo = Этот файл — не изображение JPEG, PNG или WebP. Ничего не записано.
no-room-for-photo = На диске нет места для фото. Отправьте ещё раз без него.

status-created = Заявлена
status-picked_up = Принята у отправителя
status-at_origin_facility = В хабе отправления
status-in_transit = В пути
status-at_sorting_hub = В сортировочном хабе
status-out_for_delivery = На доставке
status-failed_attempt = Не вручена
status-delivered = Доставлена
status-returned = Возвращена
status-cancelled = Отменена

hold-intercept = Перехват
hold-customs = Таможенное удержание
flag-exception = Проблема
flag-returning = Возврат отправителю
catch-waiting = Ждёт скана
catch-caught = Остановлена
catch-missed = Упущена
exception-damage = Повреждение
exception-customs = Таможня
exception-other = Другое

event-create = Заявка
event-pick_up = Приём у отправителя
event-arrive = Приёмка
event-sort = Сортировка
event-divert = Сброс в лоток
event-measure = Измерение
event-pack = Погрузка
event-unpack = Выемка
event-depart = Отправка
event-dispatch = Выдача на доставку
event-deliver = Вручение
event-fail_attempt = Неудачная доставка
event-hold = Удержание
event-release = Снятие удержания
event-raise_exception = Проблема отмечена
event-resolve_exception = Проблема закрыта
event-return_to_sender = Возврат отправителю
event-cancel = Отмена посылки
event-relabel = Замена этикетки
event-void = Отмена скана
event-open = Открытие
event-seal = Пломбирование
event-manifest = Отправка манифеста
event-unload = Начало разгрузки
event-close = Закрытие
event-set_chute = Смена статуса лотка

outcome-ok = Норма
outcome-ok-meaning = Всё как ожидалось.
outcome-gap = Пропуск
outcome-gap-meaning = Один из предыдущих сканов пропущен или ещё не поступил.
outcome-repeat = Повтор
outcome-repeat-meaning = Такой скан уже был, поэтому ничего не изменилось.
outcome-unknown = Нет данных
outcome-unknown-meaning = В хабе не было данных об этой посылке.
outcome-missorted = Засыл
outcome-missorted-meaning = Её маршрут не проходит через этот хаб.
outcome-conflict = Конфликт
outcome-conflict-meaning = Посылка не должна двигаться: она была на удержании либо уже доставлена, возвращена или отменена.
outcome-no_read = Нечитаемая
outcome-no_read-meaning = По скану не удалось однозначно определить посылку.
outcome-held = Удержание
outcome-held-meaning = Посылка остановлена из-за удержания.
outcome-refused = Отказ
outcome-refused-meaning = В погрузке отказано.

because-routing_code = Отсортирована по индексу на этикетке.
because-no_rule = Не подходит ни одно правило плана сортировки.
because-held = Туда идут посылки на удержании.
because-exception = Туда идут проблемные посылки.
because-multi_read = Несколько посылок прошли вместе.
because-overflow = Её лоток был полон или закрыт.
because-laps = Она прошла слишком много кругов.
because-refused = Туда идут посылки, получившие отказ.

## The queues

alert = Тревога
alerts = Тревоги
no-alerts = Активных тревог нет
acknowledge = Взять в работу
acknowledged-by = В работе: { $name }
cleared-lately = Недавно снятые
opened = Возникла
cleared = Снята
alert-unknown_parcels = Неизвестные посылки
alert-wrong_hub = Засланные посылки
alert-conflict = Посылки не должны двигаться
alert-hold_missed = Упущено удержание
alert-short = Недостача в
alert-dwelling = Залежавшиеся посылки
alert-lost = Утерянные посылки
alert-read_rate = Плохое считывание:
alert-silent_scanner = Сканер молчит:
alert-link_down = Нет связи с облаком
alert-replica_old = Копия данных устарела
alert-disk_low = Неполадки с диском
alert-clock_wrong = Сбиты часы

no-reads = Нечитаемые
no-reads-text = Новые — сверху. Введите или отсканируйте номер посылки из лотка нечитаемых.
no-no-reads = Нет посылок для ручного ввода
what-was-read = Что прочитано
no-code = Нет кода
number-on-parcel = Номер на посылке
key-in = Ввести
keyed-in = { $number }: { $outcome }. Лоток { $chute }.
dismiss = Убрать
dismiss-all = Убрать все
dismiss-all-question = Убрать из списка все эти нечитаемые?

exceptions = Проблемные
no-exceptions = Проблемных посылок нет
new-exception = Новая проблема
raised-elsewhere = Проблема отмечена в облаке или в другом хабе.
what-was-done = Что сделано

holds = Перехваты
no-holds = Посылок на удержании нет
new-hold = Новый перехват или удержание

## Containers

kind-bag = Мешок
kind-cage = Ролл-кейдж
kind-trailer = Прицеп
phase-open = Открыт
phase-sealed = Опломбирован
phase-departed = Отправлен
phase-unloading = Разгружается
phase-unloaded = Разгружен
phase-ended = Расформирован
items = Мест
seal = Пломба
on-their-way = Едут к нам
in-use = В работе
none-in-use = Контейнеров в работе нет.
finished-lately = Недавно завершённые
search-for-others = ищите их по названию
new-container = Открыть контейнер
container-name = Название на этикетке
further-hubs = Дальнейшие хабы за ним
mixed = Сборный: для любых направлений
manifest = Манифест
unloading-report = Акт о недостачах и излишках
expected = По манифесту
received = Принято
contents = Содержимое
all-as-manifested = Всё сходится с манифестом.
shorts = Недостача
shorts-text = Есть в манифесте, но не выгружены и с тех пор здесь не сканировались.
still-inside = Ещё не выгружены
still-inside-text = Если завершить разгрузку без них, они попадут в недостачу.
overs = Излишек
overs-text = Выгружены, но в манифесте их нет.
missorts = Засыл
missorts-text = Выгружены, но не должны были идти этим путём.
held-aboard = На удержании
held-aboard-text = Удержание пришло уже после погрузки. Выньте их.
turned-back = На возврат
turned-back-text = Их нужно вернуть отправителю, в обратном направлении.
left-behind = Не погружены
left-behind-text = Остальные места партий, часть которых уже внутри.
seal-number = Номер пломбы
seal-it = Опломбировать
break-seal = Снять пломбу
begin-unloading = Начать разгрузку
finish-unloading = Завершить разгрузку
finish-unloading-question = Завершить разгрузку { $name }? Всё, что не выгружено, попадёт в недостачу.
end-container = Расформировать
end-container-question = Расформировать { $name }?
send-off = Закрыть и отправить
send-off-question = Отправить { $name }? Все посылки в нём будут отправлены.
force-close = Отправить вопреки удержанию
force-close-question = Всё равно отправить? Посылки на удержании будут считаться упущенными.
signed-by-hub = Представитель хаба
signed-by-driver = Водитель

## Devices

counts-since-start = Подсчёт ведётся с запуска шлюза.
no-such-device = Сканера { $id } нет.
health = Состояние
scans = Сканов
last-read = Последний скан
last-reads = Последние сканы
result = Результат
driver = Драйвер
port = Порт
tunnel = Туннель
connections = Подключений
last-heard = Последний сигнал
folded = Объединено повторов
damaged = Повреждённых кадров
ignored = Пропущено сообщений
device-connected = Подключён
device-waiting = Ожидание
device-degraded = Сбои
device-down = Не работает
role-of-device-arrive = Приёмка
role-of-device-sort = Сортировка
role-of-device-measure = Измерение
role-of-device-pack = Погрузка
role-of-device-unpack = Выемка
role-of-device-unload = Разгрузка
role-of-device-depart = Отправка
role-of-device-dispatch = Выдача на доставку
role-of-device-deliver = Вручение

## The sort plan

version = Версия
versions = Версии
source = Источник
added = Добавлена
rules = Правила
no-plan = Плана сортировки ещё нет, поэтому все посылки идут в лоток отбраковки.
new-version = Новая версия
plan-file = Файл CSV или XLSX
plan-file-text = Пока вы не примените версию, ничего не изменится. Обычные столбцы:
upload = Загрузить и проверить
choose-a-file = Выберите файл.
columns-ignored = Версия загружена, но ещё не применена. Эти столбцы НЕ учтены: { $columns }
dry-run = Пробный прогон: сравнение с действующим планом
recent-parcels = Недавних посылок
would-change = Сменят лоток
without-rule = Без правила
unreachable-rule = Строка { $line } никогда не сработает: её посылки забирает строка { $behind }.
chute-now = Лоток сейчас
chute-then = В этой версии
first-match-wins = действует первое подходящее
row = Строка
weight-kg = Вес, кг
size-cm = Длинная сторона, см
overflow = Запасной лоток
activate = Применить
activate-question = Сортировать с этого момента по версии { $version }?
roll-back-to = Вернуть версию { $version }
plan-has-changed = Уже действует другая версия. Обновите страницу.
chutes = Лотки
all-chutes-open = Все лотки открыты
take-chute-out = Вывести лоток из работы
chute-open = Открыт
chute-full = Полон
chute-closed = Закрыт

## The shift report

shift-report = Отчёт за смену
not-over = смена ещё идёт
day = Дата
show = Показать
by-hour = По часам
by-incident = Инциденты и распоряжения
by-line = По линиям
by-scanner = По сканерам
by-direction = По направлениям
by-operator = По операторам
by-chute = По лоткам
incident = Событие
line = Линия
direction = Направление
operator = Оператор
orders = Удержания, проблемы и исправления
more-orders = Показаны не все записи. В CSV их вмещается до { $limit }.
incident-no_read = Нечитаемые
incident-keyed_in = Нечитаемые, введённые вручную
incident-unknown = Сканы неизвестных посылок
incident-conflict = Конфликты
incident-missorted = Сканы засланных посылок
incident-gap = Сканы после пропущенного
incident-refused = Отказы при погрузке
incident-depart = Отправленные контейнеры
incident-close = Разгруженные контейнеры
incident-hold = Удержания
incident-release = Снятые удержания
incident-raise_exception = Отмеченные проблемы
incident-resolve_exception = Закрытые проблемы
incident-return_to_sender = Возвраты
incident-relabel = Замены этикеток
incident-void = Отменённые сканы

## People

accounts = Учётные записи
new-account = Новая учётная запись
new-account-text = Оператор получает бейдж, пароль ему не нужен.
role = Роль
roles = Роли
role-viewer = Наблюдатель
role-operator = Оператор
role-supervisor = Начальник смены
role-technician = Техник
rights-viewer = Смотрит, но ничего не меняет. Для настенных экранов.
rights-operator = Сканирует, работает с контейнерами, вводит нечитаемые, отмечает проблемы.
rights-supervisor = Всё, включая удержания, отмену сканов и учётные записи.
rights-technician = Планы сортировки, лотки и тревоги.
badge = Бейдж
own-badge = Отсканируйте бейдж сотрудника или оставьте поле пустым, чтобы создать новый
issue-badge = Выдать бейдж
withdraw-badge = Отозвать бейдж
badge-once = Напечатайте бейдж сейчас: он показывается только один раз. Любой, у кого он окажется, сможет работать под этим именем.
remove-account = Удалить учётную запись
remove-question = Удалить учётную запись { $name }? История её действий сохранится.
activity-text = Что сотрудники делали на этих страницах. Сканы — в истории каждой посылки.
subject = Объект
older = Более ранние

## Each action: the notice after it, and its line in the record of activity

did-sign-in = Вход
did-sign-in-by-badge = Вход по бейджу
did-change-password = Смена своего пароля
done-change-password = Пароль изменён. Войдите с новым паролем.
did-acknowledge = Приём тревоги в работу
done-acknowledge = Тревога взята в работу.
did-key-in = Ручной ввод нечитаемой
done-key-in = Номер { $subject } введён.
did-dismiss = Удаление нечитаемых из списка
done-dismiss = Убрано из списка нечитаемых: { $subject }.
did-raise-exception = Отметка о проблеме
done-raise-exception = Посылка { $subject } отмечена как проблемная.
did-relabel = Замена этикетки
done-relabel = Этикетка посылки { $subject } заменена.
did-open-container = Открытие контейнера
done-open-container = Контейнер { $subject } открыт.
did-seal-container = Пломбирование контейнера
done-seal-container = Контейнер { $subject } опломбирован.
did-unload-container = Начало разгрузки
done-unload-container = Разгрузка { $subject } начата. Сканируйте посылки на станции.
did-close-container = Закрытие контейнера
done-close-container = Контейнер { $subject } закрыт.
did-add-plan = Загрузка плана сортировки
done-add-plan = Версия { $subject } загружена, но ещё не применена.
did-activate-plan = Применение плана сортировки
done-activate-plan = Действует версия { $subject }.
did-roll-plan-back = Откат плана сортировки
done-roll-plan-back = Снова действует версия { $subject }.
did-set-chute = Смена статуса лотка
done-set-chute = Лоток { $subject }.
did-force-close = Отправка вопреки удержанию
done-force-close = Контейнер { $subject } отправлен вместе с посылками на удержании.
did-hold = Удержание
done-hold = Посылка { $subject } поставлена на удержание.
did-release = Снятие удержания
done-release = С посылки { $subject } снято удержание.
did-return = Возврат отправителю
done-return = Посылка { $subject } возвращается отправителю.
did-resolve = Закрытие проблемы
done-resolve = Проблема с посылкой { $subject } закрыта.
did-void = Отмена скана
done-void = Скан отменён.
did-add-account = Добавление учётной записи
done-add-account = Учётная запись { $subject } добавлена.
did-set-role = Смена роли
done-set-role = { $subject }.
did-set-password = Установка пароля
done-set-password = Для { $subject } задан новый пароль.
did-set-badge = Выдача бейджа
done-set-badge = Сотруднику { $subject } выдан новый бейдж.
did-remove-badge = Отзыв бейджа
done-remove-badge = Бейдж сотрудника { $subject } отозван.
did-remove-account = Удаление учётной записи
done-remove-account = Учётная запись { $subject } удалена.
